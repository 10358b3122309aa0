"""How far can the model be trusted?"""
