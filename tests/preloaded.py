"""What forked servers inherit."""

import densio_service.cli.serve
import densio_service.cluster.replica
import densio_service.server.run  # noqa: F401
from densio_service.runtime.warmup import warm_up

warm_up()
