/**
 * Sends a job's row counts and control totals to a Tallystick ledger. Begin at {@link tallystick.Job}.
 *
 * <p>Nothing here throws an exception of its own or waits without a deadline. A problem is logged to the
 * {@link java.lang.System.Logger} named {@code tallystick}, and an event that is lost leaves a gap in the run's
 * sequence numbers, which the ledger reports.
 */
package tallystick;
