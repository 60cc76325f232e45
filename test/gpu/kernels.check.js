// Every kernel against the CPU, on whichever adapter the environment offers. It needs only Node, so the kit has it too.
import "./checks/statistics.js";
import "./checks/histograms.js";
import "./checks/sorting.js";
import "./checks/driver-calls.js";
