"""Watches eight sensors, of which one starts to read high, and names it."""

import numpy as np
import pandas as pd

import nlfa

rng = np.random.default_rng(0)
readings = rng.normal(np.tanh(rng.normal(size=(1200, 2)) @ rng.normal(size=(2, 8))), 0.05)
table = pd.DataFrame(readings).add_prefix("sensor_")
table.loc[1150:, "sensor_3"] += 0.5
normal, new = table[:1000], table[1000:]

monitor = nlfa.Monitor(random_state=0).fit(normal)
alarms = new[monitor.predict(new) == -1]
print(table.columns[monitor.contributions(alarms).argmax(1)].value_counts())
nlfa.plot.control_chart(monitor.score_samples(new), monitor.offset_).figure.savefig("control_chart.png")
