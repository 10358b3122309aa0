"""What did launches deliver?"""
