exports.CITY = "Paris";
