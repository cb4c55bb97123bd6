from .errors import GeomtasksError as GeomtasksError
from .errors import InputError as InputError

__version__: str
