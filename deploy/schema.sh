#!/bin/sh
# Creates or upgrades Temporal's two databases. Idempotent.
set -eu

migrate_database() {
  sql="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $1"
  $sql create
  $sql setup-schema -v 0.0
  $sql update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

migrate_database temporal temporal
migrate_database temporal_visibility visibility
