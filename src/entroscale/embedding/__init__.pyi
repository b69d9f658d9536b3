from ._lisi import lisi as lisi
from ._quality import MapQuality as MapQuality
from ._quality import map_quality as map_quality
from ._tsne import TSNE as TSNE
from ._tsne_layout import embed as embed
from ._tsne_options import Options as Options
