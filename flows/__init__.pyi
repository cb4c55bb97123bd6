from .match import match_flow as match_flow
from .serving import serve as serve
