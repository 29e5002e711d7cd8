"""The mixture as a Pyro model: enumeration, SVI and NUTS. Importing this loads torch."""
