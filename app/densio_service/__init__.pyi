from .client import AsyncClient as AsyncClient
from .client import Client as Client
from .client import DensioError as DensioError
