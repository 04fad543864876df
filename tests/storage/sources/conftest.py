from servers.minio import bucket, cloud, minio  # noqa: F401
from stores import store  # noqa: F401
