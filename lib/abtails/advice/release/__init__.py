"""Which release rule should we use, and which early metrics track the goal?"""
