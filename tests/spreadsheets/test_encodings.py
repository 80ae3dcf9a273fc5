import io

import pyreadstat
import pytest

from tests.support.studies import exported, numeric, refused, scale, send

WESTERN = "Köln España Besançon Århus Tromsø São Forlì Genève Ísafjörður Don’t 18–24 £5 Cataluña Zürich Noël Straße"


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp932", ["東京", "大阪"]),
        ("cp1251", ["Москва", "Новосибирск"]),
        ("cp1253", ["Αθήνα", "Θεσσαλονίκη"]),
        ("gbk", ["北京市", "上海市"]),
        ("cp949", ["서울", "부산"]),
        ("utf-16-le", ["Łódź"]),
        ("utf-8", ["Łódź"]),
        *(("cp1252", [word]) for word in WESTERN.split()),
    ],
)
def test_an_encoding_is_detected(local, encoding, cities):
    study = local.create(scale("a"), attributes=["city"])
    report = send(
        study, ("id,city,a\n" + "".join(f"r{n},{city},1\n" for n, city in enumerate(cities))).encode(encoding)
    )
    assert [row["city"] for row in exported(study, "answers-wide")] == cities
    assert bool(report["notes"]) == (not encoding.startswith("utf"))


def test_an_encoding_can_be_named_and_importing_again_mends_the_text(local):
    study, file = local.create(scale("a"), attributes=["city"]), "id,city,a\nr,Łódź,1".encode("cp1250")
    assert send(study, file)["encoding"] != "cp1250"
    assert send(study, file, encoding="cp1250")["encoding"] == "cp1250"
    assert exported(study, "answers-wide")[0]["city"] == "Łódź"
    assert "not utf-8 text" in refused(422, send, study, file, encoding="utf-8")
    assert all("there is no" in refused(422, send, study, file, encoding=name) for name in ("klingon", "zip"))


def test_spss_names_keep_their_script(local):
    names = ["возраст", "आयु", "年" * 30, "年" * 31]
    study = local.create(*map(numeric, names))
    send(study, f"id,{','.join(names)}\nr,1,2,3,4".encode())
    frame, _ = pyreadstat.read_sav(
        io.BytesIO(local.client.send("GET", f"{study.path}/exports/answers-wide.sav").content)
    )
    assert (list(frame)[2:5], list(frame.iloc[0])[2:6]) == (["возраст", "आयु", "年" * 18], [1, 2, 3, 4])
