"""After a trial, the next run finds what it would have found without one. Few of these need torch."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from textwrap import dedent

import h5py
import psutil
import pytest
from trials import (
    ENDINGS,
    FOLDER,
    LARGE,
    NO_COPIES,
    NO_FANOTIFY,
    UNPRIVILEGED,
    Project,
    kept,
    make_project,
    require_fanotify,
    snapshot,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links, fork and signals")

CHANGES = [
    "with open(a, 'w') as f: f.write('new')",
    "with open(a, 'a') as f: f.write('more')",
    "with open(a, 'r+b') as f: f.write(b'edit')",
    "with open(a, 'a+') as f: f.truncate(2)",
    "with open(a, 'x') as f: f.write('only')",
    "with open(os.open(a, os.O_WRONLY | os.O_TRUNC), 'w') as f: f.write('raw')",
    "os.write(os.open(a, os.O_WRONLY | os.O_TRUNC, dir_fd=os.open('runs', os.O_RDONLY)), b'at')",
    "Path(a).write_bytes(b'large' * 300)",
    "Path(a).touch()",
    "os.truncate(a, 3)",
    "os.chmod(a, 0o750)",
    "os.remove(a)",
    "os.rmdir(a)",
    "os.mkdir(a)",
    "os.replace(a, b)",
    "os.link(a, b)",
    "os.symlink(b, a)",
    "shutil.rmtree(a)",
    "shutil.move(a, b)",
    "shutil.copy2(a, b)",
    "shutil.copytree(a, b, symlinks=True, dirs_exist_ok=True)",
]
NAMES = ["small", "large", "twin", "latest", "runs", "runs/small", "runs/large", "runs/empty", "new", "new/small"]
SQLITE = [
    "db = sqlite3.connect(a + '.db'); db.execute('create table if not exists t(x)'); db.close()",
    "db = sqlite3.connect(a + '.db'); db.execute('insert into t values (2)'); db.commit(); db.close()",
    "db = sqlite3.connect(a + '.db'); db.execute('pragma journal_mode=wal'); db.execute('delete from t'); db.commit()",
    "os.remove(a + '.db')",
    "os.replace(a + '.db', b + '.db')",
]
HDF5 = [
    "with h5py.File(a + '.h5', 'w') as f: f['x'] = 1",
    "f = h5py.File(a + '.h5', 'a', libver='latest'); f.require_group(b.replace('/', ''))",
    "os.replace(a + '.h5', b + '.h5')",
]
C_LIBRARY = [
    "c_write(a, 'w', 'from C')",
    "c_write(a, 'a', 'more from C')",
    "c_write(a, 'r+', 'C')",
    "libc.rename(a.encode(), b.encode())",
    "libc.remove(a.encode())",
    "libc.mkdir(a.encode(), 0o755)",
]
COMMANDS = [
    "os.system(f'rm -rf {a}')",
    "os.system(f'rm -f {a}/* 2>/dev/null; echo new > {b}')",
    "os.system(f'cd runs && echo more >> \"{a}\"')",
    "os.system(f'echo new | tee {a} >/dev/null')",
    "subprocess.run(['mv', a, b])",
    "subprocess.run(['cp', '-r', a, b])",
    "subprocess.run(f'mkdir -p {a}/x/y && touch {b}', shell=True)",
    "subprocess.run(['ln', '-sfn', b, a])",
    "os.system(f'if true; then rm -rf {{{a},{b}}}; fi')",
    "subprocess.run(['bash', '-ec', f'for name in {a} {b}; do rm -f $name; done'])",
    "subprocess.run('cp -r $OLD/. runs/empty', shell=True, env={**os.environ, 'OLD': a})",
    "subprocess.run(['cp', '-t', 'runs', a])",
    "os.system(f'ln -s runs link && ln -sfn {a} latest')",
    "subprocess.run(['echo', 'child'], stdout=open(a, 'w'))",
]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def attempts(steps):
    """Each step may fail. What it raised, and what the script then reads, are printed."""
    return "".join(
        f"a, b = {a!r}, {b!r}\ntry:\n    {change}\n    print(os.path.getsize(a), open(a, 'rb').read(9))\n"
        "except (OSError, sqlite3.Error) as error:\n    print(type(error))\n"
        for change, a, b in steps
    )


def add_results(folder):
    with closing(sqlite3.connect(folder / "small.db")) as database:
        database.executescript("create table t(x); insert into t values (1)")
    with h5py.File(folder / "small.h5", "w") as file:
        file["night"] = 1


@pytest.mark.parametrize(
    ("changes", "setting"),
    [(CHANGES, f"{NO_FANOTIFY}; {NO_COPIES}"), (COMMANDS, f"{UNPRIVILEGED}\n{NO_COPIES}"), (C_LIBRARY, "")],
    ids=["Python", "commands", "C"],
)
def test_each_way_to_change_a_file(project, changes, setting):
    """Each change has a folder of its own, in which it is the first."""
    if changes is C_LIBRARY:
        require_fanotify(project.folder)
    cases = [(change, a) for change in changes for a in ("small", "large", "latest", "runs", "new")]
    script = "".join(
        f"os.chdir({str(number)!r})\n{attempts([(change, a, 'runs/small')])}os.chdir('..')\n"
        for number, (change, a) in enumerate(cases)
    )
    for number in range(len(cases)):
        make_project(project.folder / str(number))
    before, done = snapshot(project.folder), project.trial(script, setting=setting)
    assert (done.returncode, snapshot(project.folder)) == (0, before), done.stderr
    assert project.plainly(script).stdout == done.stdout
    assert snapshot(project.folder) != before


def check_random_trial(project, seed, ending, changes, setting):
    draw = random.Random(seed)
    changes = [each for each in changes if "copytree" not in each]  # which may never end, inside its own source
    first, second = (attempts((draw.choice(changes), *draw.sample(NAMES, 2)) for _ in range(25)) for _ in range(2))
    script = "import h5py\n" * (HDF5[0] in changes) + f"{first}pause()\n{second}"
    if ending == "killed":  # what the system had to tell is read at each step and each change that is intercepted
        script += "open('last', 'w')"
    add_results(project.folder)
    project.write("notes.md", "before")
    expected = snapshot(project.folder)
    with project.paused_trial(script, ending, setting) as process:
        project.write("notes.md", "saved in an editor")
        project.write("idea.md", "and a new file")
        expected |= {name: each for name, each in snapshot(project.folder).items() if name.endswith(".md")}
    assert process.returncode == ENDINGS[ending][1], process.stderr
    said = project.rnnguard("restore", setting=setting).stderr if ending == "killed" else process.stderr
    assert snapshot(project.folder) == expected, said
    assert kept(project.folder, "originals") == {"notes.md": b"before"}
    assert "notes.md; the old copy is .rnnguard-trials/" in said


@pytest.mark.parametrize(("seed", "ending"), list(enumerate(ENDINGS)))
def test_random_changes_through_python_sqlite_and_c(project, seed, ending):
    require_fanotify(project.folder)
    check_random_trial(project, seed, ending, CHANGES + SQLITE * 2 + C_LIBRARY * 3, UNPRIVILEGED)


@pytest.mark.parametrize(("seed", "ending"), [each for each in enumerate(ENDINGS, 10) if each[1] != "at step N"])
def test_random_changes_where_the_system_does_not_say_who_wrote(project, seed, ending):
    check_random_trial(project, seed, ending, CHANGES + SQLITE * 2 + HDF5 * 3, NO_FANOTIFY)


def test_what_the_trial_wrote_is_in_one_folder_where_no_search_finds_it(project):
    script = f"""
log = open('log', 'w'); log.write('still in its buffer')
open('large', 'a').write('more'); os.rename('runs', 'old')
os.mkdir('ck'); Path('ck/last.ckpt').write_text('step 4'); Path('{project.outside}/far.ckpt').write_text('far')
"""
    project.write("log", "a night of training")
    before, times = snapshot(project.folder), (project.folder / "runs").stat().st_mtime_ns
    said = project.trial(script, setting=NO_COPIES).stderr
    assert (snapshot(project.folder), (project.folder / "runs").stat().st_mtime_ns) == (before, times)
    assert kept(project.folder, "written") == {
        "log": b"still in its buffer",
        "large": b"more",
        "ck/last.ckpt": b"step 4",
        f"elsewhere{project.outside}/far.ckpt": b"far",
    }
    assert not list(project.folder.parent.rglob("*.ckpt"))
    (folder,) = (project.folder / FOLDER).iterdir()
    assert "changed or removed it: runs/small\n" in said
    assert "new, and moved away: ck/last.ckpt\n" in said
    assert said.endswith(f"what the trial wrote is in {FOLDER}/{folder.name}/written\n")
    assert (folder / ".gitignore").read_text() == "*\n"


def test_a_trial_that_writes_nothing_leaves_nothing(project):
    assert project.trial("open('large', 'r+').read(0); sqlite3.connect(':memory:')", "finished").returncode == 0
    assert not (project.folder / FOLDER).exists()


@pytest.mark.parametrize(
    "change", ["open('large', 'w')", "open('large', 'a')", "os.remove('large')", "os.rename('large', 'x')"]
)
def test_a_large_file_is_not_copied(project, change):
    number = (project.folder / "large").stat().st_ino
    project.trial(change, "killed", NO_COPIES)
    assert {path.stat().st_ino for path in project.folder.rglob("*.original")} <= {number}
    assert number in {path.stat().st_ino for path in project.folder.rglob("*")}


def test_the_other_name_of_a_file_that_was_touched_and_removed(project):
    before = snapshot(project.folder)
    project.trial("Path('small').touch(); os.remove('small')")
    assert snapshot(project.folder) == before
    assert (project.folder / "small").samefile(project.folder / "twin")


def test_a_crash_after_clearing_the_output_folder(project):
    before = snapshot(project.folder)
    done = project.trial("shutil.rmtree('runs'); os.mkdir('runs'); log = open('runs/small', 'w')", "exception")
    assert (done.returncode, snapshot(project.folder)) == (1, before)


def test_finalizers_and_atexit_functions_write_nothing_afterwards(project):
    script = """
import atexit
class Saver:
    def __del__(self):
        c_write('large', 'w', 'late')
saver = Saver()
atexit.register(Path('small').write_text, 'at exit')
"""
    before = snapshot(project.folder)
    assert (project.trial(script, "finished").returncode, snapshot(project.folder)) == (0, before)


def test_threads_forks_spawned_processes_and_programs_that_go_on(project):
    script = """
import multiprocessing
if __name__ != '__main__':
    Path('runs/large').write_text('spawned')
    os._exit(0)
child = multiprocessing.get_context('spawn').Process()
child.start(), child.join()
if not os.fork():
    os.remove('runs/small')
    os._exit(0)
os.wait()
endless = 'file = open("small", "a")\\nprint(flush=True)\\nwhile True: file.write("x"); file.flush()'
subprocess.Popen([sys.executable, '-c', endless], stdout=subprocess.PIPE).stdout.readline()
log, has_written = open('large', 'ab', buffering=0), threading.Event()
def scribble():
    while True:
        log.write(b'x')
        has_written.set()
threading.Thread(target=scribble, daemon=True).start()
has_written.wait()
"""
    before, done = snapshot(project.folder), project.trial(script, setting=UNPRIVILEGED)
    assert snapshot(project.folder) == before, done.stderr
    assert kept(project.folder, "written")["runs/large"] == b"spawned"


def test_other_pythons_join_the_trial_and_see_their_usual_surroundings(project, monkeypatch):
    (project.outside / "sitecustomize.py").write_text("import builtins; builtins.site_ran = True")
    (project.outside / "best.pt").write_text("night")
    (project.outside / "child.py").write_text(
        "import os, sys\nprint(site_ran, sys.path, os.environ['PYTHONPATH'], 'RNNGUARD_TRIAL' in os.environ)\n"
        "open(os.path.join(os.path.dirname(__file__), 'best.pt'), 'w')"
    )
    monkeypatch.setenv("PYTHONPATH", str(project.outside), prepend=os.pathsep)
    script = f"""
print(sorted(os.environ), flush=True)
os.system(f'{{sys.executable}} -B {project.outside}/child.py')
subprocess.run([sys.executable, '-B', '{project.outside}/child.py'], env=dict(os.environ))
"""
    before, done = snapshot(project.outside), project.trial(script, setting=UNPRIVILEGED)
    assert snapshot(project.outside) == before
    assert done.stdout == project.plainly(script).stdout


@pytest.mark.parametrize("ending", ["finished", "killed"])
def test_a_program_left_in_the_background_is_ended(project, ending):
    script = """
os.system("sh -c 'echo $$; while :; do echo x >> small; done' > pid 2>&1 &")
while not os.path.exists('pid') or not Path('pid').read_text():
    pass
print(Path('pid').read_text(), flush=True)
"""
    before, done = snapshot(project.folder), project.trial(script, ending, UNPRIVILEGED)
    project.rnnguard("restore")
    pid = int(done.stdout)
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    assert snapshot(project.folder) == before


def test_a_command_that_edits_the_trials_own_file_is_not_a_stranger(project):
    script = "Path('large').write_text('a'); os.system('sed -i s/a/b/ large'); Path('large').write_text('c')"
    before, done = snapshot(project.folder), project.trial(script, setting=UNPRIVILEGED)
    assert snapshot(project.folder) == before, done.stderr


def test_a_notebooks_shell_line(project):
    pytest.importorskip("IPython")
    cell = {"cell_type": "code", "source": "name = 'runs'\n!rm -r {name}", "metadata": {}}
    project.write("book.ipynb", json.dumps({"cells": [cell], "nbformat": 4, "metadata": {}}))
    before, done = snapshot(project.folder), project.rnnguard("run", "--max-steps", 1, "book.ipynb", setting=NO_COPIES)
    assert (snapshot(project.folder), "removed it: runs/large" in done.stderr) == (before, True)


def test_a_thread_that_is_stopped_while_it_holds_the_lock_of_stdout(project):
    script = """
class Tee:
    lock = threading.Lock()
    def flush(self):
        with self.lock:
            open('small', 'a').close()
sys.stdout = Tee()
def log():
    while True:
        sys.stdout.flush()
threading.Thread(target=log, daemon=True).start()
"""
    assert project.trial(script).stderr.endswith("the script never imported torch\n")


def test_the_scripts_signal_handler_does_not_run_while_files_are_put_back(project):
    setting = (
        "from rnnguard.launch.files.restoring import Restoration; import os; run = Restoration.run\n"
        "Restoration.run = lambda self: os.kill(os.getpid(), 15) or run(self)"
    )
    before = snapshot(project.folder)
    done = project.trial("signal.signal(15, lambda *_: sys.exit(7)); open('small', 'w')", setting=setting)
    assert (done.returncode, snapshot(project.folder)) == (0, before)


def test_the_script_finds_nothing_of_ours_by_its_extension(project):
    script = "print([name for kind in ('json', 'jsonl', 'txt', 'db') for name in Path().rglob('*.' + kind)])"
    add_results(project.folder)
    assert project.trial(script).stdout == project.plainly(script).stdout


def test_a_new_database_in_wal_mode_does_not_spoil_the_old_one(project):
    add_results(project.folder)
    script = """
os.remove('small.db')
db = sqlite3.connect('file:small.db', uri=True)
db.executescript('pragma journal_mode=wal; create table t(x); insert into t values (2)')
"""
    project.trial(script, setting=f"{NO_FANOTIFY}; {NO_COPIES}")
    with closing(sqlite3.connect(project.folder / "small.db")) as database:
        assert database.execute("select x from t").fetchall() == [(1,)]


def test_hdf5_sqlite_and_parquet_outside_the_working_folder(project):
    pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    add_results(project.outside)
    (project.outside / "parts").mkdir()
    for name in ("a.parquet", "b.feather", "c.csv", "d.parquet", "parts/part-0.parquet"):
        (project.outside / name).write_bytes(LARGE)
    script = f"""
import h5py, pandas, pyarrow.csv, pyarrow.dataset, pyarrow.feather, pyarrow.parquet
os.chdir('{project.outside}')
table = pyarrow.Table.from_arrays([pyarrow.nulls(2)], ['loss'])
pyarrow.parquet.write_table(table, 'a.parquet')
pyarrow.feather.write_feather(table, dest='b.feather'), pyarrow.csv.write_csv(table, 'c.csv')
pandas.DataFrame({{'loss': [1]}}).to_parquet('d.parquet')
for name in ('part', 'more'):
    options = dict(basename_template=name + '-{{i}}.parquet', existing_data_behavior='overwrite_or_ignore')
    pyarrow.dataset.write_dataset(table, 'parts', format='parquet', **options)
sqlite3.connect('small.db').executescript('insert into t values (2)')
file = h5py.File('small.h5', mode='a', libver='latest'); file['trial'] = 2
"""
    before, done = snapshot(project.outside), project.trial(script)
    assert (snapshot(project.outside), done.stderr.count("kept unchanged")) == (before, 7), done.stderr


def test_a_database_past_the_limit_is_not_copied_but_named_and_left_readable(project):
    add_results(project.folder)
    script = "import h5py\nsqlite3.connect('small.db').execute('select x from t')\n"
    script += "file = h5py.File('small.h5', 'a', libver='latest'); file['trial'] = 2"
    done = project.trial(script, setting="copies.MOST_BYTES = 100")
    assert (done.returncode, "small.db" in done.stderr) == (2, False)
    assert "changed, and could not be put back: small.h5; it is past the limit" in done.stderr
    with h5py.File(project.folder / "small.h5") as file:
        assert list(file) == ["night", "trial"]


def test_a_change_of_unknown_origin_past_the_limit_fails_the_trial(project):
    done = project.trial("c_write('large', 'w', 'C')", "exception", f"{NO_FANOTIFY}; copies.MOST_BYTES = 100")
    assert (done.returncode, "could not be put back: large;" in done.stderr) == (2, True)


def test_a_file_past_the_limit_that_c_only_renamed_is_put_back(project):
    require_fanotify(project.folder)
    before, done = snapshot(project.folder), project.trial("libc.rename(b'runs', b'old')", setting=NO_COPIES)
    assert (done.returncode, snapshot(project.folder)) == (0, before), done.stderr


def test_where_nothing_shows_who_wrote_both_versions_stay(project):
    script = """
c_write('large', 'w', 'C'); c_write('new', 'w', 'C'); libc.remove(b'runs/small')
os.mkdir('made'); c_write('made/plot', 'w', 'C')
libc.fopen(b'runs/large', b'w')
"""
    done = project.trial(script, setting=NO_FANOTIFY)
    assert (done.returncode, project.read("large"), project.read("new")) == (0, "C", "C")
    assert kept(project.folder, "originals") == {"large": LARGE, "runs/small": b"work in False"}
    assert kept(project.folder, "written") == {"made/plot": b"C", "runs/large": b""}
    assert "may have changed it: new\n" in done.stderr
    assert "gone, and not put back, since another program may have changed it: runs/small; the old" in done.stderr


def test_edits_from_outside_survive_in_files_that_the_trial_writes_too(project):
    require_fanotify(project.folder)
    names = ["saved after", "saved before", "saved between"]
    for name in names:
        project.write(name, "old")
    script = "os.mkdir('out')\nfor name in ('saved after', 'saved between', 'out/log'): open(name, 'w')\npause()\n"
    script += "for name in ('saved before', 'saved between'): open(name, 'w')"
    with project.paused_trial(script, setting=UNPRIVILEGED):
        for name in (*names, "out/mine"):
            project.write(name, "mine")
    assert [project.read(name) for name in (*names, "out/mine")] == ["mine"] * 4
    assert kept(project.folder, "originals") == dict.fromkeys(names, b"old")
    assert not (project.folder / "out/log").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what others have open")
def test_a_database_that_another_job_has_open_is_left_to_it(project):
    add_results(project.folder)
    with closing(sqlite3.connect(project.folder / "small.db")) as job:
        job.execute("pragma journal_mode=wal")
        with project.paused_trial(
            "sqlite3.connect('small.db').execute('select x from t'); pause()", setting=NO_FANOTIFY
        ):
            job.executescript("insert into t values (2)")
    with closing(sqlite3.connect(project.folder / "small.db")) as database:
        assert database.execute("select x from t").fetchall() == [(1,), (2,)]


@pytest.mark.parametrize("setting", [UNPRIVILEGED, NO_FANOTIFY], ids=["told", "not told"])
def test_another_jobs_folder_inside_one_that_the_trial_made(project, setting):
    with project.paused_trial("os.makedirs('out/trial'); pause()", setting=setting):
        project.write("out/real/best.pt", "real")
    assert [each.name for each in (project.folder / "out").rglob("*")] == ["real", "best.pt"]


def test_an_edit_after_a_command_has_ended_is_not_the_commands(project):
    require_fanotify(project.folder)
    with project.paused_trial("os.system('cp -n small large'); pause()", setting=UNPRIVILEGED):
        project.write("large", "mine")
    assert project.read("large") == "mine"


def test_trials_in_two_folders_do_not_share_a_file(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.outside))
    (shared := project.outside / "best.pt").write_text("night")
    (project.outside / "second").mkdir()
    second = Project(project.outside / "second")
    with project.paused_trial(f"open('{shared}', 'w'); pause()"):
        done = second.trial(f"open('{shared}', 'w')")
    assert (done.returncode, "a trial in another folder" in done.stderr, shared.read_text()) == (2, True, "night")


def test_redirected_output_and_the_report_stay(project):
    project.script.write_text("print('trained'); open('/dev/stdout', 'a').write('and more')")
    command = project.command("run", "--max-steps", 1, "-o", "out/report.txt", project.script)
    with (project.folder / "large").open("a") as output:
        done = subprocess.run(command, cwd=project.folder, stdout=output, stderr=subprocess.PIPE, text=True)
    assert (project.folder / "large").read_bytes() in (LARGE + b"trained\nand more", LARGE + b"and moretrained\n")
    assert project.read("out/report.txt").startswith("rnnguard: no findings")
    assert done.stderr.endswith("the script never imported torch\n")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what others have open")
def test_the_log_of_another_job_is_no_concern_of_the_trial_at_any_size(project):
    with (project.folder / "large").open("ab", buffering=0) as log:
        with project.paused_trial("pause()", setting=f"{NO_FANOTIFY}; {NO_COPIES}") as process:
            log.write(b"epoch 7")
        assert (process.returncode, "large" in process.stderr) == (0, False)
    assert (project.folder / "large").read_bytes() == LARGE + b"epoch 7"


def test_a_script_that_backs_up_its_whole_folder(project):
    before = snapshot(project.folder)
    assert project.trial("shutil.copytree('.', 'runs/code', ignore=shutil.ignore_patterns('runs', 'latest'))").stderr
    assert snapshot(project.folder) == before
    assert not (project.folder / "runs/code").exists()


def test_the_rerun_of_diff_is_a_trial_and_is_announced(project):
    pytest.importorskip("pyarrow")
    project.script.write_text(
        dedent("""
        import pyarrow.parquet, torch
        gru = torch.nn.GRU(3, 8)
        for step, x in enumerate(torch.utils.data.DataLoader(torch.randn(80, 7, 3), 4, shuffle=True), 1):
            torch.nn.functional.mse_loss(gru(x)[0][:, -1], torch.zeros(4, 8)).backward()
            gru.bias_hh_l0.data -= gru.bias_hh_l0.grad
            pyarrow.parquet.write_table(pyarrow.Table.from_arrays([pyarrow.nulls(step)], ["loss"]), "history")
    """)
    )
    done = project.rnnguard("run", "--diff", project.script)
    assert "again with the change, as a trial of 10 steps" in done.stderr
    assert "in the trial of the change: kept unchanged, though the script changed or removed it: history" in done.stderr
    assert pytest.importorskip("pyarrow.parquet").read_metadata(project.folder / "history").num_rows == 20


def test_a_second_trial_is_refused(project):
    before = snapshot(project.folder)
    with project.paused_trial("Path('small').write_text('first'); pause()"):
        for command in (["run", "--max-steps", 1, project.script], ["restore"]):
            second = project.rnnguard(*command)
            assert (second.returncode, second.stdout, "still going" in second.stderr) == (2, "", True)
    assert snapshot(project.folder) == before


def test_after_a_kill_each_command_says_what_to_type_and_that_keeps_what_it_replaces(project):
    before = snapshot(project.folder)
    project.trial("open('large', 'w'); shutil.rmtree('runs'); open('new', 'w')", "killed")
    project.write("large", "newer work")
    project.script.write_text("")
    for command, status in (["lint"], 0), (["run", project.script], 0), (["run", "--max-steps", 1, project.script], 2):
        done = project.rnnguard(*command)
        assert (done.returncode, "type `rnnguard restore`" in done.stderr) == (status, True)
    assert project.read("large") == "newer work"
    assert project.rnnguard("restore").returncode == 0
    assert snapshot(project.folder) == before
    assert kept(project.folder, "written") == {"large": b"newer work", "new": b""}
    assert "nothing to restore" in project.rnnguard("restore").stderr


def test_a_copy_of_the_folder_does_not_restore_the_first(project):
    project.trial("open('small', 'w')", "killed")
    copy = shutil.copytree(project.folder, project.outside / "copy", symlinks=True)
    assert "nothing to restore" in project.rnnguard("restore", copy).stderr
    assert project.read("small") == ""


def test_an_original_that_cannot_be_put_back_waits_for_restore(project):
    before = snapshot(project.folder)
    script = (
        "Path('small').write_text('new')\nimport types; shutil.disk_usage = lambda _: types.SimpleNamespace(free=0)"
    )
    done = project.trial(script)
    assert (done.returncode, "No space left on device; the old copy is" in done.stderr) == (2, True)
    assert (project.rnnguard("restore").returncode, snapshot(project.folder)) == (0, before)


SERVER = """
import http.server, io, urllib.request, zipfile
archive = io.BytesIO()
with zipfile.ZipFile(archive, 'w') as file:
    file.writestr('corpus/train.txt', 'text')
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers(), self.wfile.write(archive.getvalue())
server = http.server.HTTPServer(('127.0.0.1', 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f'http://127.0.0.1:{server.server_port}/'
urllib.request.install_opener(urllib.request.build_opener(urllib.request.ProxyHandler({})))
"""


def test_downloads_and_what_was_prepared_from_them_stay(project):
    script = """
os.mkdir('data')
urllib.request.urlretrieve(address + 'x', 'data/draft'), os.rename('data/draft', 'data/corpus.zip')
Path('data/tokens.bin').write_text('prepared')
with open('words.zip', 'wb') as file:
    file.write(urllib.request.urlopen(address + 'words.zip').read())
zipfile.ZipFile('words.zip').extractall()
Path('input.txt').write_bytes(urllib.request.urlopen(address + 'any').read())
Path('best.pt').write_text('weights'); log = open('data/log.csv', 'w')
"""
    before, done = snapshot(project.folder), project.trial(SERVER + script, "exception")
    files = {name for name in snapshot(project.folder).keys() - before.keys() if "." in name}
    assert files == {"data/corpus.zip", "data/tokens.bin", "words.zip", "corpus/train.txt", "input.txt"}, done.stderr


def test_a_download_that_may_have_been_interrupted_does_not_stay(project):
    before = snapshot(project.folder)
    project.trial(SERVER + "urllib.request.urlretrieve(address, 'corpus.zip')", "Ctrl-C")
    assert (snapshot(project.folder), list(kept(project.folder, "written"))) == (before, ["corpus.zip"])


def test_weights_that_are_named_like_a_download_or_saved_over_one_do_not_stay(project):
    script = """
for name in ('pretrained', 'tuned', 'out'):
    os.mkdir(name)
for name in ('pretrained', 'tuned'):
    urllib.request.urlretrieve(address + 'model.pt', name + '/model.pt')
import gc, time; from rnnguard.launch.files.trial import Trial
next(each for each in gc.get_objects() if type(each) is Trial).after_step(); time.sleep(0.02)
for name in ('tuned', 'out'):
    Path(name, 'model.pt').write_text('trained')
"""
    project.trial(SERVER + script)
    assert [path.parent.name for path in project.folder.rglob("model.pt")] == ["pretrained"]


def test_a_download_does_not_stay_without_what_was_being_prepared_from_it(project):
    before = snapshot(project.folder)
    script = "urllib.request.urlretrieve(address, 'runs/corpus.zip'); Path('runs/tokens').write_text('half')"
    project.trial(SERVER + script, "exception")
    assert snapshot(project.folder) == before


@pytest.mark.parametrize("variable", ["TORCH_HOME", "XDG_CACHE_HOME"])
def test_older_files_in_a_folder_that_a_variable_names_are_the_users(project, monkeypatch, variable):
    monkeypatch.setenv(variable, str(project.folder / "runs"))
    before = snapshot(project.folder)
    project.trial("open('runs/small', 'w')")
    assert snapshot(project.folder) == before


def test_caches_and_temporary_files_are_left_alone(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    names = ["cache/index", "__pycache__/model.pyc"]
    for name in names:
        project.write(name, "old")
    script = f"import tempfile; tempfile.mkstemp(dir='{project.outside}')\n"
    done = project.trial(script + f"for name in {names}: Path(name).write_text('new')")
    assert [project.read(name) for name in names] == ["new", "new"]
    assert done.stderr.endswith("the script never imported torch\n")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("import types; shutil.disk_usage = lambda _: types.SimpleNamespace(free=0); open('large', 'r+')", "No space"),
        (f"os.remove('large'); shutil.rmtree('{FOLDER}')", "it holds the originals"),
    ],
)
def test_a_change_that_could_not_be_undone_is_never_made(project, script, reason):
    before, done = snapshot(project.folder), project.trial(f"{script}\nprint('went on')")
    assert (done.returncode, done.stdout, snapshot(project.folder)) == (2, "", before)
    assert reason in done.stderr


def test_a_module_that_cannot_be_run_leaves_no_trial_behind(project):
    assert project.rnnguard("run", "--max-steps", 1, "-m", "absent").returncode == 2
    assert not (project.folder / FOLDER).exists()


def test_torch_numpy_and_safetensors(project):
    script = """
        import pickle, warnings
        import numpy as np, safetensors, torch
        from safetensors.torch import load_file, save_file
        warnings.simplefilter("ignore", DeprecationWarning)
        assert safetensors.serialize_file is safetensors.torch.serialize_file
        for function in safetensors.serialize_file, torch.save:
            assert pickle.loads(pickle.dumps(function)) is function
        gru, ones = torch.nn.GRU(3, 8), np.ones(4)
        try:
            save_file({"w": torch.ones(2)}, "refused", metadata={"epoch": 3})
        except TypeError as error:
            print(os.path.getsize("refused"), error.__traceback__.tb_next.tb_next)
        torch.save(gru.state_dict(), "a.pt"), torch.save(1, "模型.pt")
        torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(2)), "b.pt")
        save_file({"w": torch.ones(2)}, "c.safetensors")
        np.save("d", ones), np.savez("e", ones), np.savetxt("f.txt", ones), ones.tofile("g.bin")
        np.memmap("h.bin")[:9] = 7
        print(len(torch.load("a.pt")), len(load_file("c.safetensors")), np.load("d.npy").sum(), np.memmap("h.bin")[0])
    """
    names = ["a.pt", "b.pt", "c.safetensors", "d.npy", "e.npz", "f.txt", "g.bin", "h.bin", "模型.pt"]
    for name in (*names, "refused"):
        (project.folder / name).write_bytes(LARGE)
    before, done = snapshot(project.folder), project.trial(dedent(script), "at step N", f"{NO_FANOTIFY}; {NO_COPIES}")
    assert (done.returncode, done.stdout) == (0, f"{len(LARGE)} None\n4 1 4.0 7\n"), done.stderr
    assert [line.rpartition(": ")[2] for line in done.stderr.splitlines() if "kept unchanged" in line] == names
    assert snapshot(project.folder) == before
