from ._opentsne import to_opentsne as to_opentsne
from ._scanpy import add_to_anndata as add_to_anndata
from ._scanpy import recorded_representation as recorded_representation
from ._scanpy import scanpy_neighbors as scanpy_neighbors
from ._scanpy_leiden import scanpy_leiden as scanpy_leiden
from ._scanpy_maps import scanpy_tsne as scanpy_tsne
from ._scanpy_maps import scanpy_umap as scanpy_umap
from ._transformer import NeighborsTransformer as NeighborsTransformer
