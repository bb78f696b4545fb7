from .options import TableOptions as TableOptions
from .reader import read_table as read_table
from .sort import Disk as Disk
from .table import Table as Table
