from ._products import multiply as multiply
from ._products import normalized as normalized
from ._products import with_values as with_values
from ._spectrum import components_by_size as components_by_size
from ._spectrum import leading_spectra as leading_spectra
from ._spectrum import numbered_by_size as numbered_by_size
