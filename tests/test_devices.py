import socket
from concurrent.futures import ThreadPoolExecutor

SHARDED_EQUALS_PLAIN = """
import jax, numpy as np, jaxface as jf
faces = jf.synthetic_faces(5, 5, size=(16, 14))
splits, mesh = jf.per_class_splits(jax.random.key(0), faces, 3, 5), jf.device_mesh()
method, ridges = jf.methods.symm_nlda_3(ridge=0.1), np.geomspace(0.01, 10, 3)
build = lambda ridge: jf.methods.nlda(ridge=ridge)
model = jf.fit(method, faces, calibrate=False)
for job in (
    lambda **options: jf.evaluate(method, faces, splits, curve_points=1, **options).predictions,
    lambda **options: jf.sweep(build, ridges, faces, splits, **options).accuracy,
    lambda **options: jf.embed(model, faces, **options),
):
    sharded = job(mesh=mesh)
    assert len(sharded.sharding.device_set) == mesh.size
    np.testing.assert_allclose(sharded, job(), atol=1e-5)
print(mesh.size, jax.process_count())
"""
QUICKLY = {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}


def test_several_devices_give_the_same_results(python):
    done = python("-c", SHARDED_EQUALS_PLAIN, JAX_NUM_CPU_DEVICES="3", **QUICKLY)
    assert done.stdout.split() == ["3", "1"]


def test_two_processes_give_the_same_results(python):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def worker(number):
        start = (
            f"import jax; jax.distributed.initialize({address!r}, 2, {number}, "
            f"coordinator_bind_address={address!r}, initialization_timeout=90)"
        )
        return python("-c", start + SHARDED_EQUALS_PLAIN, **QUICKLY).stdout.split()[-2:]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(worker, range(2))) == [["2", "2"]] * 2
