from servers.minio import bucket, cloud, minio  # noqa: F401
from warehouses import postgres  # noqa: F401
