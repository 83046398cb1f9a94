/* Conversions between months and days, both counted from the start of 1970, in the Gregorian calendar.
 *
 * The calendar repeats every 400 years, which are 4800 months and 146097 days. Here each year begins in March, so that
 * a leap day is its last day, and five months have 153 days. The year 2000 begins at month 362 and day 11017. */

KL_INLINE i64 kl_days_before_year(i64 year) { return 365 * year + year / 4 - year / 100 + year / 400; }

KL_FUNCTION i64 kl_days_from_months(i64 months) {
    i64 elapsed = (i64)((u64)months - 362), cycle = elapsed / 4800 - (elapsed % 4800 < 0),
        month = (elapsed % 4800 + 4800) % 4800;
    return (i64)((u64)cycle * 146097 + 11017 + kl_days_before_year(month / 12) + (153 * (month % 12) + 2) / 5);
}

KL_FUNCTION i64 kl_months_from_days(i64 days) {
    i64 elapsed = (i64)((u64)days - 11017), cycle = elapsed / 146097 - (elapsed % 146097 < 0);
    i64 day = (elapsed % 146097 + 146097) % 146097, year = day / 365;
    year -= kl_days_before_year(year) > day;
    return cycle * 4800 + 362 + 12 * year + (5 * (day - kl_days_before_year(year)) + 2) / 153;
}
