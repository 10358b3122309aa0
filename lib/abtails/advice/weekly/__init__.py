"""Should this week's tests ship?"""
