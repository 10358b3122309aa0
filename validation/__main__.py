from validation import decisions, planning, proxy, tails
from validation.checks import main

if __name__ == "__main__":
    main(
        {
            "coverage": tails.coverage,
            "false-alarms": tails.false_alarms,
            "tables": proxy.tables,
            "engines": proxy.engines,
            "calibration": proxy.calibration,
            "impact": decisions.delivered_impact,
            "backtest": decisions.backtest_bias,
            "planning": planning.coverage,
            "noise": decisions.pure_noise,
        }
    )
