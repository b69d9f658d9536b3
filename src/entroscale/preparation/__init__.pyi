from ._steps import Prepared as Prepared
from ._steps import Steps as Steps
from ._steps import prepare as prepare
