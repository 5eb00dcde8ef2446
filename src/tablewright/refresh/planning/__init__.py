"""Plans a query into operators. Only a new or changed definition is planned."""
