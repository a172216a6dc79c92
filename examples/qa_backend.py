"""A Q&A back end that answers from a folder of documents, cites them, and declines where they say nothing.

DOCS=./docs LLM_URL=http://localhost:8080/v1 LLM_MODEL=name uvicorn --app-dir examples qa_backend:app
"""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request
from fastapi.responses import JSONResponse

from ctxmode import BudgetError, CtxmodeError, InputError, Memory, OpenAIChat

SYSTEM = "Answer from the documents alone, and cite them by number, as in [1]."


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    llm = OpenAIChat(os.environ["LLM_MODEL"], base_url=os.environ["LLM_URL"], api_key=os.environ.get("LLM_KEY"))
    with Memory(os.environ.get("CTXMODE_STORE", "./store")) as memory:
        docs = memory.knowledge("docs")
        for file, cause in docs.sync(os.environ["DOCS"]).failed.items():
            logging.warning("Left out %s: %s", file, cause)
        yield {"docs": docs, "llm": llm}


app = FastAPI(lifespan=lifespan)


@app.exception_handler(CtxmodeError)
def refuse(request: Request, error: CtxmodeError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422 if isinstance(error, InputError | BudgetError) else 503)


@app.post("/ask")
def ask(request: Request, question: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
    context = request.state.docs.assemble(question, system=SYSTEM, budget=1500)
    if not context.has_evidence:
        return {"answer": None, "reason": "The documents do not cover this.", "sources": []}
    return {"answer": "".join(request.state.llm.stream(context.messages)), "sources": list(context.citations.values())}
