"""How large should a test be, and how long should it run?"""
