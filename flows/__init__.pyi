from .match import match_flow as match_flow
