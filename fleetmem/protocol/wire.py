"""The base of every value that crosses the control socket."""

from pydantic import BaseModel, ConfigDict


class Wire(BaseModel):
    # Errors leave the input out, since some requests carry secrets.
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, defer_build=True)
