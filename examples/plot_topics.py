"""
Topics in word counts
=====================

The documents are the paragraphs of scikit-learn's docstrings. Each hidden unit is shown by the
words that raise it most.
"""

import matplotlib.pyplot as plt
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils import all_estimators

from skbm import RestrictedBoltzmannMachine

paragraphs = {text for _, kind in all_estimators() for text in kind.__doc__.split("\n\n")}
vectorizer = CountVectorizer(stop_words="english", min_df=5, token_pattern=r"\b[a-z]{4,}\b")
counts = vectorizer.fit_transform(sorted(text for text in paragraphs if ">>>" not in text))
rbm = RestrictedBoltzmannMachine(32, random_state=0).fit(counts)

words = vectorizer.get_feature_names_out()
figure, axes = plt.subplots(2, 4, figsize=(10, 5), layout="constrained")
for ax, weights in zip(axes.flat, rbm.components_, strict=False):
    top = weights.argsort()[-8:]
    ax.barh(words[top], weights[top])
plt.show()
