"""`python capped.py MEGABYTES SECONDS COMMAND...` ends the command once it and its children pass either cap.

It adds up resident memory. A limit on the address space would stop threads and AddressSanitizer long before that.
"""

import contextlib
import sys
import time

import psutil


def family_of(process):
    with contextlib.suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def resident_mb(process):
    with contextlib.suppress(psutil.Error):
        return process.memory_info().rss / 1e6
    return 0


def main(most_mb, most_s, command):
    process, start, peak_mb = psutil.Popen(command), time.monotonic(), 0
    while process.poll() is None:
        family, seconds = family_of(process), time.monotonic() - start
        peak_mb = max(peak_mb, sum(map(resident_mb, family)))
        if peak_mb > most_mb or seconds > most_s:
            for each in family:
                with contextlib.suppress(psutil.Error):
                    each.kill()
            return f"Stopped at {peak_mb:,.0f} MB and {seconds:,.0f} s. The caps are {most_mb:,g} MB and {most_s:,g} s."
        time.sleep(0.2)
    print(f"At most {peak_mb:,.0f} MB, in {time.monotonic() - start:,.0f} s.")
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
