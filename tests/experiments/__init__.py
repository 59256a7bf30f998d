import sys

TWO_PROCESSES = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TWO_PROCESSES += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
