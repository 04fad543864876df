from warehouses import postgres, sqlite, warehouse  # noqa: F401
