from .errors import GeomtasksError as GeomtasksError
from .errors import InputError as InputError
from .features.extraction import extract as extract
from .features.keypoints import Features as Features
from .features.keypoints import Matches as Matches
from .features.matching import match as match
from .geometry.estimate import Fit as Fit
from .geometry.estimate import estimate as estimate
from .geometry.estimate import ransac_iterations as ransac_iterations
from .io.exports.colmap import export_colmap as export_colmap
from .io.exports.csv import export_csv as export_csv
from .io.exports.hloc import export_hloc as export_hloc
from .io.predict import align_frames as align_frames
from .io.predict import corner_confidences as corner_confidences
from .io.predict import predict_homography as predict_homography
from .io.store.dataset import TripletDataset as TripletDataset
from .io.store.reader import Store as Store
from .io.store.reader import open as open
from .jobs.evaluate.job import run_evaluate as run_evaluate
from .jobs.match.job import run_match as run_match
from .jobs.train.job import run_train as run_train
from .jobs.triplets.job import run_triplets as run_triplets
from .learning.corners import homography_to_offsets as homography_to_offsets
from .learning.corners import offsets_to_homography as offsets_to_homography
from .views.mosaic.stitch import mosaic as mosaic
from .views.report.page import write_report as write_report

__version__: str
