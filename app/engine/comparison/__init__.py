"""What the results so far show about the ads, compared only within periods.

The verdict, the search for a winner and the gain all rest on this. It takes each ad's rate to be
steady over the periods given, where the allocation methods look ahead to the next one.

As far as the sequential test, arrays may have leading axes before those that are stated, so that many
simulated campaigns are judged in one call.
"""
