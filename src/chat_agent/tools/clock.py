"""The built-in tool that tells the date and time."""

from datetime import datetime
from zoneinfo import ZoneInfo

from langchain_core.tools import ToolException, tool


@tool
def clock(timezone: str = "") -> str:
    """The date and time now, locally or in an IANA zone."""
    try:
        zone = ZoneInfo(timezone) if timezone else None
    except (KeyError, ValueError, OSError):
        raise ToolException("Error: name a zone as in Asia/Shanghai, or none.") from None
    now = datetime.now().astimezone(zone)
    return f"{now.isoformat(timespec='seconds')} ({now:%A})"


clock.handle_tool_error = True
