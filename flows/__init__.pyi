from .learning import evaluate_flow as evaluate_flow
from .learning import learn_flow as learn_flow
from .learning import train_flow as train_flow
from .learning import triplets_flow as triplets_flow
from .match import match_flow as match_flow
from .serving import serve as serve
from .study import study_flow as study_flow
