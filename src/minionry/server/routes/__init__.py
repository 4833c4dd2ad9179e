"""The REST routes. They only translate: the logic is in the packages below."""
