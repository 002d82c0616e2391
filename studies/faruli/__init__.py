"""Tests the claims of FaRULi's supplement."""
