"""Moving conversations in and out."""

from ctxmode.transfer.conversation import Conversation, Skipped
from ctxmode.transfer.formats import read

__all__ = ["Conversation", "Skipped", "read"]
