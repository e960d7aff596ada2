"""Choose among several pipelines, with `CGRLSearchCV` in place of `RandomizedSearchCV`."""

from scipy.stats import loguniform, randint
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from cgrl import CGRLSearchCV

x, y = load_wine(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)

scalers = {"scale": [StandardScaler(), MinMaxScaler()]}
branches = [
    scalers
    | {"model": [SVC()], "model__C": loguniform(0.01, 100), "model__gamma": loguniform(1e-3, 1)},
    scalers | {"model": [LogisticRegression()], "model__C": loguniform(0.01, 100)},
    scalers | {"model": [KNeighborsClassifier()], "model__n_neighbors": randint(1, 30)},
]
pipeline = Pipeline([("scale", "passthrough"), ("model", SVC())])
search = CGRLSearchCV(pipeline, branches, n_iter=25, cv=5, random_state=0).fit(x_train, y_train)
print(search.best_params_)
print(f"validation accuracy {search.best_score_:.3f}")
print(f"test accuracy {search.score(x_test, y_test):.3f}")
