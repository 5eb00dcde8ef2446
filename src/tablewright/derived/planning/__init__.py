"""From a query to its operators. Only a new or changed definition comes through here."""
