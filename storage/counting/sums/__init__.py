"""From each unit's values to the sums that the statistics rest on."""
