"""Predictions against closed forms and SciPy. The data are simulated, but for the reference's."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import whereoff
from benchmarks import reference
from benchmarks.drug_cases import LOMBARDO, MEASURED, concentrations
from tests.helpers import IV, codes, nearly_covers, table
from whereoff.api.benchmarking import read_past_drugs
from whereoff.transport.prediction.scatter import Scatter

WEIGHTS = pd.Series({"rat": 0.25, "dog": 10.0, "monkey": 5.0, "human": 70.0})
ANIMALS = "SPECIES,WT,CL (L/h),VSS (L);rat,0.25,0.3,0.5;dog,10,4,15;monkey,5,3,9"
STEADY = {"WT": 70, "II": 12, "SS": 1}
REST = '[observations.conc]\nerror = "lognormal"\nsd = 0.05\nunit = "mg/L"\n'


def first(data, model=None, given=None, **options):
    data = table(data) if isinstance(data, str) else data
    return whereoff.predict(data, model, given or {"WT": 70}, **options).results.predictions[0]


def width(one):
    return one.interval[1] / one.interval[0]


def study(curve, species=MEASURED[:3], doses=(1, 1, 1)):
    """`curve` gives concentrations from a species, a weight, an amount and times."""
    rng, rows = np.random.default_rng(0), []
    for i, (name, dose) in enumerate((name, dose) for name in species for dose in doses):
        weight = WEIGHTS[name]
        times = np.array([0.05, 0.2, 0.5, 1, 2, 4, 7, 11]) * weight**0.25
        who = {"ID": i, "SPECIES": name, "WT": weight}
        seen = curve(name, weight, dose * weight, times) * rng.lognormal(0, 0.01, len(times))
        rows += [who | {"TIME": 0.0, "EVID": 1, "AMT": dose * weight}]
        rows += [who | {"TIME": t, "EVID": 0, "DV": v} for t, v in zip(times, seen, strict=True)]
    return pd.DataFrame(rows)


def test_with_no_reference_the_interval_is_the_conjugate_t():
    found = first(ANIMALS, reference="none").find("clearance")
    logs = np.log([[0.3, 4, 3], [0.5, 15, 9]]) + np.log(70 / WEIGHTS[:3].to_numpy()) * [[0.75], [1]]
    assert found.value == pytest.approx(np.exp(logs[0].mean()), rel=1e-4)
    alone = first(table(ANIMALS).drop(columns="VSS (L)"), reference="none").find("CL")
    scale = np.sqrt((5 * 0.8**2 + 2 * logs[0].var(ddof=1)) / 7 * 4 / 3)
    for level, ends in alone.intervals.items():
        expected = stats.t.interval(int(level) / 100, 7, logs[0].mean(), scale)
        assert np.log(ends) == pytest.approx(expected, abs=0.06)


def test_intervals_cover_where_species_scatter_as_is_assumed():
    rng, n = np.random.default_rng(0), 1000
    scatter = Scatter(np.array([[0.5, 0.2, 0], [0, 0.3, 0]]), rng.uniform(0.3, 0.9, (2, 3)), 4, 0.5)
    drawn = stats.multivariate_t(scatter.offset.ravel(), scatter.covariance, 4).rvs(n, rng)
    chances = []
    for own in drawn.reshape(n, 2, 3) + rng.normal(0, 3, (n, 2, 1)):
        new = scatter.extrapolate(own[:, :2], np.zeros((4, 4)))
        chances.append(stats.t.cdf(own[:, 2], new.df, new.mean, np.sqrt(np.diag(new.covariance))))
    assert all(stats.kstest(own, "uniform").pvalue > 0.001 for own in np.transpose(chances))


def test_the_usual_methods_are_their_formulas():
    data = table(ANIMALS + ";human,,,").assign(FU=[0.2, 0.1, 0.1, 0.05])
    found = first(data)
    ours = {one.name: one.clearance for one in found.methods}
    weights, values = WEIGHTS[:3].to_numpy(), np.array([0.3, 4, 3])
    line, scaled = (
        stats.linregress(np.log(weights), np.log(values)),
        values * (70 / weights) ** 0.75,
    )
    assert ours["dog alone"] == pytest.approx(scaled[1])
    assert ours["simple allometry"] == pytest.approx(np.exp(line.intercept) * 70**line.slope)
    assert ours["corrected for binding"] == pytest.approx(stats.gmean(scaled * [0.25, 0.5, 0.5]))
    assert found.reference.code == "reference.used" and not found.from_others
    assert found.find("clearance").value < 0.95 * first(ANIMALS).find("clearance").value


def test_a_table_per_kg_gives_what_one_of_totals_does():
    per_kg = "Species,Weight (g),CL (mL/min/kg),Vss (L/kg);Rat,250,20,2;Dog,10000,6.6667,1.5"
    ours = first(per_kg + ";Cynomolgus,5000,10,1.8")
    for name in ("clearance", "volume"):
        assert ours.find(name).interval == pytest.approx(
            first(ANIMALS).find(name).interval, rel=1e-3
        )
    unstated = table("SPECIES,WT,CL,VSS;rat,0.25,20,2;dog,10,7,1.5")
    assert codes(whereoff.predict(unstated, given={"WT": 70}).to_dict()) == {"unit_error"}


def test_errors_widen_an_interval_and_a_human_value_replaces_it():
    plain = first(ANIMALS).find("clearance")
    noisy = first(table(ANIMALS).assign(CL_SE=[0.3, 4, 3])).find("clearance")
    assert width(noisy) > 1.5 * width(plain)
    found = first(ANIMALS, given={"WT": 70, "CL": 10, "CL_SE": 1}).find("clearance")
    assert found.interval == pytest.approx(10 * np.exp([-0.196, 0.196]), rel=0.01)


def test_the_reference_holds_however_the_model_is_parameterised(model_file):
    def curve(name, weight, amount, times):
        fold = {"rat": 1.5, "dog": 0.7}.get(name, 1)
        p = pd.DataFrame({"CL": 0.5 * fold, "Q": [1.0]}) * weight**0.75
        p = p.assign(V=0.5 * weight, V2=weight)
        return concentrations(p, np.array([amount]), np.array([False]), times[None])[0]

    equations = (
        "d/dt(central) = -(K + K12) * central + K21 * tissue\n"
        "d/dt(tissue) = K12 * central - K21 * tissue\nconc = central / V"
    )
    rates = "".join(f"{n} = {{ value = 1.0, allometry = -0.25 }}\n" for n in ("K", "K12", "K21"))
    model = model_file(
        equations, f"[parameters]\n{rates}V = {{ value = 0.6, allometry = 1 }}\n{REST}"
    )
    found = first(study(curve), model, {"WT": 70, "AMT": 100})
    weights = WEIGHTS[:3].rename_axis("SPECIES").reset_index(name="WT")
    same = first(
        weights.assign(CL=weights["WT"] ** 0.75 * [0.75, 0.35, 0.5], VSS=1.5 * weights["WT"])
    )
    for name in ("clearance", "volume"):
        ours, theirs = found.find(name), same.find(name)
        assert (ours.value, *ours.intervals["80"]) == pytest.approx(
            (theirs.value, *theirs.intervals["80"]), rel=0.04
        )
    assert found.find("conc AUC").value == pytest.approx(
        100 / found.find("clearance").value, rel=2e-3
    )
    assert (
        next(iter(first(ANIMALS, given={"WT": 70, "AMT": 1}).find("conc Cmax").uncertainty))
        == "VSS"
    )


def test_a_human_with_data_is_also_predicted_from_the_animals(model_file):
    def curve(name, weight, amount, times):
        return amount / weight * np.exp(-(0.05 if name == "human" else 0.5) * times / weight**0.25)

    text = (
        "[parameters]\nCL = { value = 0.4, allometry = 0.75 }\nV = { value = 1.0, allometry = 1 }\n"
    )
    data, model, given = study(curve, MEASURED), model_file(IV, text + REST), {"WT": 70, "AMT": 70}
    found, blind = (first(one, model, given) for one in (data, data[data["SPECIES"] != "human"]))
    fell = found.from_others[0]
    assert nearly_covers(found.find("clearance").interval, 0.05 * 70**0.75)
    assert fell.observed == found.find("clearance").value
    assert fell.predicted.interval == pytest.approx(blind.find("clearance").interval, rel=0.1)
    assert fell.percentile < 2.5 and width(found.find("clearance")) < 1.1


@pytest.mark.parametrize("metric", ["trough", "Cmax", "average", "AUC"])
def test_a_dose_for_a_linear_model_is_its_closed_form(metric):
    found = first(ANIMALS, given=STEADY, target=f"conc:{metric}=2")
    clearance, volume = found.find("clearance").value, found.find("volume").value
    left = np.exp(-12 * clearance / volume)
    peak, area = 1 / volume / (1 - left), 1 / clearance
    per_dose = {"Cmax": peak, "trough": peak * left, "AUC": area, "average": area / 12}[metric]
    assert found.dose.value == pytest.approx(2 / per_dose, rel=2e-3)
    assert found.find(f"conc {metric}").value == pytest.approx(2, rel=2e-3)
    at_the_end = STEADY | {"AMT": found.dose.intervals["80"][1]}
    chance = first(ANIMALS, given=at_the_end, target=f"conc:{metric}=2").dose.chance
    assert chance == pytest.approx(0.9, abs=0.005)


def test_a_target_may_state_its_unit():
    ours, theirs = (first(ANIMALS, target=f"conc:AUC={one}") for one in ("3000 ng*h/mL", "3"))
    assert ours.dose.value == pytest.approx(theirs.dose.value) and ours.dose.unit == "mg"


def saturable(amount, most, half, volume, times):
    def rate(_, conc):
        return -most / volume * conc / (half + conc)

    return integrate.solve_ivp(
        rate, (0, times[-1]), [amount / volume], t_eval=times, rtol=1e-9, atol=1e-12
    ).y[0]


@pytest.fixture(scope="module")
def nonlinear(model_file):
    equations = (
        "d/dt(central) = -VMAX * conc / (KM + conc)\nconc = central / V\n"
        "occupancy = 100 * conc / (conc + 3)\nleft = 100 - occupancy"
    )
    text = "[parameters]\nVMAX = { value = 1.0, allometry = 0.75 }\nKM = 2.0\n"
    model = model_file(equations, text + "V = { value = 1.0, allometry = 1 }\n" + REST)
    data = study(lambda _, w, amount, t: saturable(amount, w**0.75, 2, w, t), doses=(1, 4, 16))
    return lambda target: first(data, model, {"WT": 70, "TIME": 24}, target=target)


@pytest.mark.parametrize("target", ["conc:trough=9", "occupancy:trough=75"])
def test_a_dose_under_saturation_is_scipys(nonlinear, target):
    found = nonlinear(target)
    own = [found.find(name).value for name in ("VMAX", "KM", "V")]
    dose = optimize.brentq(lambda amount: saturable(amount, *own, [24.0])[0] - 9, 1, 1e5)
    assert found.dose.value == pytest.approx(dose, rel=1e-3)
    assert found.dose.interval[0] < 0.7 * dose and found.dose.interval[1] > 1.5 * dose


def test_a_level_that_no_dose_reaches_has_no_dose(nonlinear):
    found = nonlinear("occupancy:Cmax=101")
    assert (found.dose.value, found.dose.reached, found.dose.reason.code) == (
        None,
        0,
        "target.unreached",
    )
    assert not found.find("conc AUC")


@pytest.fixture(scope="module")
def response(model_file):
    """The response is not observed, so its parameters are the file's."""

    def run(given, equations="", exponent="0.75", **options):
        equations += "\noccupancy = conc / (conc + IC50)"
        text = f"[parameters]\nCL = {{ value = 0.5, allometry = {exponent} }}\n"
        text += 'V = { value = 1.0, allometry = 1 }\nIC50 = { value = 0.5, unit = "mg/L" }\n'
        data = study(lambda _, w, amount, t: amount / w * np.exp(-0.5 * t / w**0.25))
        model = model_file(f"{IV}\n{equations}", text + REST)
        return first(data.assign(DOSE=1.0), model, {"WT": 70} | given, **options)

    return run


def test_a_measured_potency_replaces_the_fitted_one(response):
    measured = table("SPECIES,IC50 (ng/mL),IC50_SE,LOGP;man,50,5,3")
    found = response(STEADY, target="occupancy:trough=0.9", species_data=measured)
    assert found.find("conc trough").value == pytest.approx(9 * 0.05, rel=1e-3)
    assert found.find("IC50").interval == pytest.approx(0.05 * np.exp([-0.196, 0.196]), rel=0.01)
    assert [one.facts["name"] for one in found.leaves_out] == ["LOGP"]
    with pytest.raises(whereoff.InputError, match="Give its total"):
        response({"AMT": 1}, species_data=table("SPECIES,CL;human,3"))


def test_a_species_is_known_by_its_other_names():
    assert first(ANIMALS + ";Man,70,100,500").find("clearance").value == pytest.approx(
        100, rel=1e-3
    )
    ours, theirs = (
        first(ANIMALS, species_data=pd.DataFrame({"SPECIES": names, "FU": [0.2, 0.2, 0.2, 0.02]}))
        for names in (["Rats", "beagle", "cyno", "man"], MEASURED)
    )
    assert ours.summaries == theirs.summaries != first(ANIMALS).summaries
    idle = first(ANIMALS, given={"WT": 70}, species_data=table("SPECIES,FU;human,0.1"))
    assert [one.code for one in idle.leaves_out] == ["item.unused_binding"]


def test_the_reference_changes_smoothly_with_the_exponent(response):
    unbound = pd.DataFrame({"SPECIES": MEASURED, "FU": [0.2, 0.2, 0.2, 0.02]})
    low, usual, high = (
        response({"AMT": 1}, exponent=one, species_data=unbound).find("clearance").value
        for one in (0.74, 0.75, 0.76)
    )
    # A lower exponent explains part of what the reference would take off.
    assert low == pytest.approx(usual, rel=0.01) and 1.02 < high / usual < 1.05


def test_a_response_that_falls_has_its_nadir(response):
    given, falling = {"IC50": 0.5}, "left = 100 * (1 - occupancy)"
    found = response(given, falling, target="left:nadir=50")
    assert found.dose.value == pytest.approx(0.5 * found.find("volume").value, rel=1e-3)
    assert not found.find("left Cmax") and not found.find("left AUC")
    for target, message in (("left:Cmax=50", "is its nadir"), ("left:AUC=50", "give TIME")):
        with pytest.raises(whereoff.InputError, match=message):
            response(given, falling, target=target)


def test_a_response_that_turns_back_gets_its_lowest_dose(response):
    found = response(
        STEADY, "bell = conc / (conc + 0.001) * 0.01 / (conc + 0.01)", target="bell:average=0.5"
    )
    assert found.find("bell average").value == pytest.approx(0.5, rel=1e-3)
    assert found.find("conc average").value < np.sqrt(0.001 * 0.01)


def test_a_response_that_grows_without_end_leaves_the_kinetics_alone(response):
    tumour = "size(0) = 1\nd/dt(size) = 0.05 * size * (1 - occupancy)"
    ours, theirs = (response({"AMT": 100}, one) for one in (tumour, ""))
    for name in ("clearance", "conc AUC"):
        assert ours.find(name).interval == pytest.approx(theirs.find(name).interval, rel=0.01)


def test_a_dose_that_the_equations_read_is_sought_with_them(response):
    found = response(STEADY, "scaled = conc * DOSE", target="scaled:average=2")
    dose = np.sqrt(2 * 12 * 70 * found.find("clearance").value)
    assert found.dose.value == pytest.approx(dose, rel=2e-3)


def test_an_infusion_with_no_end_has_its_steady_level():
    found = first(ANIMALS, given=STEADY | {"DUR": 12}, target="conc:trough=2")
    assert found.dose.value == pytest.approx(12 * 2 * found.find("clearance").value, rel=2e-3)


def test_a_users_own_drugs_are_learnt_from():
    rng = np.random.default_rng(0)
    drugs = pd.DataFrame({"DRUG": range(60)}).merge(
        WEIGHTS.rename_axis("SPECIES").reset_index(name="WT"), how="cross"
    )
    fold = np.where(drugs["SPECIES"] == "human", 0.25, 1) * rng.lognormal(0, 1, 60)[drugs["DRUG"]]
    drugs["CL"] = fold * drugs["WT"] ** 0.75 * rng.lognormal(0, 0.2, len(drugs))
    drugs["VSS"] = drugs["WT"] * rng.lognormal(0, 0.2, len(drugs))
    ours, plain = (first(ANIMALS, reference=one).find("clearance") for one in (drugs, "none"))
    assert ours.value == pytest.approx(plain.value / 4, rel=0.15)
    assert width(ours) == pytest.approx(np.exp(2 * 1.96 * 0.2 * np.sqrt(4 / 3)), rel=0.25)
    few = first(
        ANIMALS,
        reference=drugs[:32].assign(
            CL=lambda d: d["CL"] * np.where(d["SPECIES"] == "human", 0.4, 1)
        ),
    )
    assert few.find("clearance").value == pytest.approx(plain.value / 10, rel=0.3)
    assert width(few.find("clearance")) < 6
    with pytest.raises(whereoff.InputError, match="3 drugs with values in human"):
        first(ANIMALS, reference=drugs[:12])


@pytest.mark.parametrize(
    ("data", "given", "target", "message"),
    [
        (ANIMALS, STEADY, "conc:trough=2 h", "does not convert"),
        (ANIMALS, STEADY, "cnoc:trough=2", "Did you mean conc"),
        (ANIMALS, STEADY, "conc:median=2", "median"),
        (ANIMALS, STEADY, "conc=2", "VARIABLE:METRIC=VALUE"),
        (ANIMALS, {"WT": 70}, "conc:trough=2", "of a single dose"),
        (ANIMALS, {"WT": 70, "AMT": -1}, None, "must be positive"),
        (ANIMALS, {"WT": 70, "AMT": 1, "II": 1, "ADDL": 10**6}, None, "The limit is 400"),
        (ANIMALS, {"AMT": 1}, None, "WT"),
        (ANIMALS, {"WT": 70, "AMT": 0, "RATE": 10, "SS": 1}, None, "DUR as long as II"),
        ("SPECIES,WT,CL;rat,0.25,1", None, "conc:AUC=1", "needs both CL and VSS"),
        ("SPECIES,WT,CL (L/h),VSS;rat,0.25,1,1", None, None, "State both"),
        (ANIMALS + ";Mean,5,2.4,8", None, None, "sums up others"),
        (ANIMALS + ";mouse,25,1,1", None, None, "no weight in kg"),
        (ANIMALS + ";rat,0.3,1,1", None, None, "a second time"),
        (ANIMALS + ";mouse,,1,1", None, None, "needs the weight"),
        (ANIMALS + ";mouse,0.02,0,1", None, None, "must be positive"),
        ("SPECIES,WT,CL,FU;rat,0.25,1,12", None, None, "For percent"),
        ("SPECIES,WT,AUC;rat,0.25,1", None, None, "neither CL nor VSS"),
    ],
)
def test_what_cannot_be_predicted_gets_one_message(data, given, target, message):
    with pytest.raises(whereoff.InputError, match=message):
        first(data, given=given, target=target)


@pytest.mark.slow
def test_the_shipped_reference_is_what_the_drugs_give(shared):
    shipped = tomllib.loads(reference.FILE.read_text("utf-8"))["rat-dog"]
    for name, value in reference.fitted(read_past_drugs(LOMBARDO), MEASURED[:2]).items():
        assert np.array(value) == pytest.approx(np.array(shipped[name]), abs=0.01)
