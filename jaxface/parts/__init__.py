"""The interchangeable parts that a method is made of."""
