# OLD NAMES
from geocrack.networks.input_transform import DARK  # noqa: F401
