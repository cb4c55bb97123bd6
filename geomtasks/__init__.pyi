from .errors import GeomtasksError as GeomtasksError
from .errors import InputError as InputError
from .features.extraction import extract as extract
from .features.keypoints import Features as Features
from .features.keypoints import Matches as Matches
from .features.matching import match as match
from .io.store.reader import Store as Store
from .io.store.reader import open as open
from .jobs.match.job import run_match as run_match

__version__: str
from .geometry.estimate import Fit as Fit
from .geometry.estimate import estimate as estimate
from .geometry.estimate import ransac_iterations as ransac_iterations
from .io.exports.colmap import export_colmap as export_colmap
from .io.exports.csv import export_csv as export_csv
from .io.exports.hloc import export_hloc as export_hloc
from .views.mosaic.stitch import mosaic as mosaic
from .views.report.page import write_report as write_report
