"""The delighter: a small U-Net that corrects the initial estimate of a person's albedo, normals and depth."""
