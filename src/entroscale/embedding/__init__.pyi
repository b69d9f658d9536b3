from ._tsne import TSNE as TSNE
from ._tsne_layout import embed as embed
from ._tsne_options import Options as Options
