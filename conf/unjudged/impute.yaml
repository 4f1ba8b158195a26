name: impute
