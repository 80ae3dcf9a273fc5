"""Read a questionnaire that was written elsewhere: in Qualtrics, in SurveyJS or in a spreadsheet."""
