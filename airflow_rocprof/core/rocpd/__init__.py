"""Find, check, merge, summarise and write rocpd databases.

``inputs.find_databases`` turns what the user named into files, ``sources.read_sources`` checks them and drops
repeats, ``sources.cut`` keeps batches under the cap on partitions, and ``bulk.merge_sources`` writes a batch.
``merge.merge`` chains these and publishes the result.
"""
