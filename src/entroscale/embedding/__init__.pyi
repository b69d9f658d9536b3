from ._embed import Options as Options
from ._embed import embed as embed
from ._tsne import TSNE as TSNE
